"""Positions in a table's row of counters."""

(
    TRANSITIONS,
    SCHEDULED,  # Transitions since the settings were given, which is where schedules stand.
    CHOICES,  # Requests whose training choices came from the table's own seed.
    TERMINATED_EPISODES,
    TRUNCATED_EPISODES,
    LOWEST_REWARD,
    HIGHEST_REWARD,
) = range(7)
COUNTERS = 7
