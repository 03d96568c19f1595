"""Turn runs, or a table of scores, into the tables and figures of the paper.

`__main__.report` takes the data through these steps, in this order. An indented file serves the one above it.

1. Read. Every run, whatever its source, becomes a `Result`.
    result                  one run: its names, settings, logs and score
    notes                   the sentences that every step adds about what it left out
    read_folders            finds the run folders, and reads ours
        read_logs           episodes.csv and diagnostics.csv
        damage              whether an episodes.csv has lost its end
        read_cleanrl        a run of CleanRL, and the events of any TensorBoard log
    read_csv                tells a table's shape
        read_long           a row for each run, or for each run and step
        read_wide           games by algorithms
        _columns            which columns hold no algorithm
        summary_rows        which rows sum up others
        spreadsheet         separators, headers and numbers

2. Decide which runs count, and score them.
    until                   where each run ends
    labels                  the names under which algorithms are printed
    _evaluation             the scores of --scores evaluation
    screening               which seeds may be averaged, and the scores from training
        _protocols          sticky actions, episodic life and the action space
        _versions           scripts that changed

3. Compute. A `Study` holds every table as a DataFrame.
    study                   the tables that the runs allow
        statistics          ranks, wins and bootstrap intervals, as pure functions
        aggregates          human-normalised results across games
        diagnostics         the diagnostics over seeds
        _scalars            the TensorBoard tags of --scalars
        _bins               the points of a curve
        _settings           each algorithm's flags

4. Write.
    output                  the report's folder, with summary.json and the page from page.html
    tables                  each table as CSV and as LaTeX
        printed             headings in words, and rounded numbers
        latex               a tabular that fits its page
    figures                 each figure as PNG and as PDF
        score_figures       final scores across games
        game_figures        a panel for each game
        zoo                 the RL Zoo's DQN behind the learning curves
        diagnostic_figures  a row of panels for each game
        layout              widths, colours and legends
    sections                their order, titles and captions
    preview                 preview.tex
    ownership               replaces an earlier report, and nobody else's files
"""
