"""Reading the dashboard's page."""

SCORES = "#curves .js-plotly-plot"


def figure(page, name):
    return page.locator("#figures div", has=page.get_by_text(name, exact=True)).locator("dd")


def shows_data(page, chart, field, expected, trace=0):
    """Wait for a chart's trace to hold this. A table's are its dots, line and evaluations."""
    page.wait_for_function(
        """([chart, trace, field, expected]) => JSON.stringify(expected) ===
            JSON.stringify(document.querySelector(chart)?.data?.at(trace)?.[field])""",
        arg=[chart, trace, field, expected],
    )
