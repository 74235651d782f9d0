"""Tables and recorded play, as files: exports in and out, and the CSV that `qport learn` reads."""
