"""Commands for those who develop this repository. The wheel leaves them out."""
