"""The ratios as bars on a logarithmic scale."""

import math
from html import escape

LEFT, DECADE, DECADES, TOP, ROW, BAR = 210, 130, 4, 56, 42, 15
SERIES = [("first run", "#0b5cad"), ("nothing to change", "#e08a1e")]


def draw(rows: list[tuple[str, list[float]]]) -> str:
    width, bottom = LEFT + DECADE * DECADES + 30, TOP + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 24}" width="{width}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="20" font-weight="bold">How many times runbook\'s time each peer takes</text>',
    ]
    for at, (name, colour) in enumerate(SERIES):
        parts.append(f'<rect x="{LEFT + 100 * at}" y="31" width="12" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{LEFT + 100 * at + 17}" y="42">{name}</text>')
    for decade in range(DECADES + 1):
        x = LEFT + DECADE * decade
        parts.append(f'<path d="M{x} {TOP - 4}V{bottom}" stroke="#ccc"/>')
        parts.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{10**decade:,}x</text>')
    for row, (label, ratios) in enumerate(rows):
        parts.append(f'<text x="{LEFT - 8}" y="{TOP + ROW * row + 20}" text-anchor="end">{escape(label)}</text>')
        for at, (ratio, (_, colour)) in enumerate(zip(ratios, SERIES, strict=True)):
            y, length = TOP + ROW * row + (BAR + 1) * at, round(DECADE * max(math.log10(ratio), 0))
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{length}" height="{BAR}" fill="{colour}"/>')
            parts.append(f'<text x="{LEFT + length + 5}" y="{y + 12}">{ratio:.1f}x</text>')
    return "\n".join([*parts, "</svg>\n"])
