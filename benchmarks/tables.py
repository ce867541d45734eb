"""Markdown tables."""


def cell(value):
    """Numbers get three significant digits."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "**no**"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        rounded = float(f"{value:.3g}")
        return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"
    return value


def show(title, rows, *notes):
    """Print rows that are dictionaries, with a column for every key."""
    if not rows:
        return
    header = list(dict.fromkeys(name for row in rows for name in row))
    body = [[cell(row.get(name)) for name in header] for row in rows]
    lines = [f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *body)]
    print(f"### {title}", "\n".join(lines), *notes, sep="\n\n", end="\n\n", flush=True)


def picked(row, columns):
    """Some of a measurement's values under their headings, or what went wrong."""
    if "problem" in row:
        return {"problem": row["problem"]}
    return {heading: row.get(name) for name, heading in columns.items()}
