"""The store's tables. A released migration is never edited: a change is a new one at the end."""

from sqlite_utils import Database, Migrations

migrations = Migrations("seatrial")

# `document` columns hold the JSON of the dataclasses in state.py, security/records.py and seatrial_analysis.
_FIRST_TABLES = (
    "CREATE TABLE identity (document TEXT NOT NULL)",
    """CREATE TABLE credentials (of_node INTEGER, name TEXT, document TEXT NOT NULL,
       PRIMARY KEY (of_node, name))""",
    "CREATE TABLE nodes (name TEXT PRIMARY KEY, document TEXT NOT NULL)",
    "CREATE TABLE durations (key TEXT PRIMARY KEY, seconds REAL NOT NULL)",
    "CREATE TABLE clusters (name TEXT PRIMARY KEY, document TEXT NOT NULL)",
    # The last report applied from each spool. It commits with the report, so each applies once.
    """CREATE TABLE spools (node TEXT, spool TEXT, sequence INTEGER NOT NULL, PRIMARY KEY (node, spool))
       WITHOUT ROWID""",
    """CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT, ended INTEGER NOT NULL,
       summary TEXT NOT NULL, document TEXT NOT NULL)""",
    "CREATE TABLE run_nodes (run INTEGER, node TEXT, document TEXT NOT NULL, PRIMARY KEY (run, node))",
    "CREATE TABLE judgements (run INTEGER PRIMARY KEY, document TEXT NOT NULL)",
    # The judgements again, by node, so that one node's past is quick to read.
    "CREATE TABLE node_results (node TEXT, run INTEGER, document TEXT NOT NULL, PRIMARY KEY (node, run))",
    "CREATE TABLE tasks (run INTEGER, number INTEGER, document TEXT NOT NULL, PRIMARY KEY (run, number))",
    """CREATE TABLE assignments (id INTEGER PRIMARY KEY, run INTEGER NOT NULL, stage INTEGER NOT NULL,
       node TEXT NOT NULL)""",
    # Indexed by stage, not by assignment: all nodes then append to one page, not each to its own.
    """CREATE TABLE iterations (run INTEGER NOT NULL, stage INTEGER NOT NULL, assignment INTEGER NOT NULL,
       records BLOB NOT NULL)""",
    "CREATE INDEX iterations_by_stage ON iterations (run, stage)",
    """CREATE TABLE task_frames (run INTEGER NOT NULL, stage INTEGER NOT NULL, assignment INTEGER NOT NULL,
       frame BLOB NOT NULL)""",
    "CREATE INDEX task_frames_by_stage ON task_frames (run, stage)",
    """CREATE TABLE routine_frames (id INTEGER PRIMARY KEY, node TEXT NOT NULL, received_at REAL NOT NULL,
       frame BLOB NOT NULL)""",
)
_HEALTH_TABLES = (
    # `history` is what a finding is counted against: a card's serial number, or else the subject.
    """CREATE TABLE alerts (id INTEGER PRIMARY KEY AUTOINCREMENT, node TEXT NOT NULL, history TEXT NOT NULL,
       uuid TEXT, kind TEXT NOT NULL, open INTEGER NOT NULL, simulated INTEGER NOT NULL,
       document TEXT NOT NULL)""",
    "CREATE INDEX alerts_by_node ON alerts (node)",
    "CREATE INDEX alerts_by_history ON alerts (history, kind)",
    "CREATE TABLE maintenance (node TEXT PRIMARY KEY, document TEXT NOT NULL)",
    "CREATE TABLE log_events (node TEXT, key TEXT, document TEXT NOT NULL, PRIMARY KEY (node, key))",
    "CREATE TABLE baselines (uuid TEXT PRIMARY KEY, document TEXT NOT NULL)",
    "CREATE TABLE notebooks (outlet TEXT, key TEXT, text TEXT NOT NULL, PRIMARY KEY (outlet, key))",
    *(
        f"""CREATE TABLE {table} (id INTEGER PRIMARY KEY, node TEXT NOT NULL, received_at REAL NOT NULL,
           frame BLOB NOT NULL)"""
        for table in ("minute_frames", "quarter_hour_frames")
    ),
)
RUN_TABLES = ("run_nodes", "judgements", "node_results", "tasks", "assignments", "iterations", "task_frames")


@migrations()
def first_tables(db: Database) -> None:
    for statement in _FIRST_TABLES:
        db.execute(statement)


@migrations()
def health_tables(db: Database) -> None:
    for statement in _HEALTH_TABLES:
        db.execute(statement)
