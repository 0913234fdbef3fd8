"""The file in which a study, an experiment or an analysis keeps what it found."""

FORMAT_VERSION = 1
SUMMARY_FILE = "summary.json"
