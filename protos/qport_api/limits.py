"""The limits that the contract states."""

MESSAGE_BYTES = 64 * 2**20
ENTRIES = 65_536
ACTIONS = 4_096
FEATURES = 1_024
EDGES = 10_000
FIGURES = 32
KEY_BYTES = 1_024
NAME_LENGTH = 200
TABLE_NAME_LENGTH = 128
# So far below the largest float that no sum of rewards can overflow.
MAGNITUDE = 1e100
