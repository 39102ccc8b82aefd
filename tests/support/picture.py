"""Paints a terminal's screen as a PNG. It needs Pillow and the DejaVu Sans Mono font."""

from PIL import Image, ImageColor, ImageDraw, ImageFont

_WIDTH, _HEIGHT, _FONT_SIZE, _MARGIN = 18, 36, 29, 12
_DOTS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3))

_ARMS = dict(
    zip("─│╭╮╰╯┤┴├┬", ["lr", "ud", "rd", "ld", "ru", "lu", "lud", "lru", "rud", "lrd"], strict=True)
)
_HEAVY_ARMS = dict(zip("━╸┃┏┓┗┛", ["lr", "l", "ud", "rd", "ld", "ru", "lu"], strict=True))
_ARMS |= _HEAVY_ARMS
_SHADES = {"░": 0.25, "▒": 0.5, "▓": 0.75}


def paint(screen, path, scale=0.5):
    fonts = [ImageFont.truetype(f"DejaVuSansMono{bold}.ttf", _FONT_SIZE) for bold in ("", "-Bold")]
    size = screen.columns * _WIDTH + 2 * _MARGIN, screen.lines * _HEIGHT + 2 * _MARGIN
    image = Image.new("RGB", size, _colour(screen.buffer[1][0].bg, "black"))
    draw = ImageDraw.Draw(image, "RGBA")
    for row in range(screen.lines):
        for column in range(screen.columns):
            cell = screen.buffer[row][column]
            ink, paper = _colour(cell.fg, "#cccccc"), _colour(cell.bg, "black")
            ink, paper = (paper, ink) if cell.reverse else (ink, paper)
            x, y = _MARGIN + column * _WIDTH, _MARGIN + row * _HEIGHT
            draw.rectangle((x, y, x + _WIDTH - 1, y + _HEIGHT - 1), paper)
            _paint_glyph(draw, x, y, cell.data, ink, fonts[cell.bold])
    scaled = image.resize([round(side * scale) for side in size], Image.LANCZOS)
    scaled.quantize(256, Image.FASTOCTREE, dither=Image.NONE).save(path, optimize=True)


def _paint_glyph(draw, x, y, char, ink, font):
    """Dots, blocks and rules are painted to fill their cells, as terminals do."""
    if "\u2800" <= char <= "\u28ff":
        for bit, (across, down) in enumerate(_DOTS):
            if ord(char) >> bit & 1:
                left, top = x + 2 + 9 * across, y + 2 + 9 * down
                draw.rounded_rectangle((left, top, left + 5, top + 5), 2, ink)
    elif "▁" <= char <= "█":
        top = y + _HEIGHT - _HEIGHT * (ord(char) - ord("▁") + 1) // 8
        draw.rectangle((x, top, x + _WIDTH - 1, y + _HEIGHT - 1), ink)
    elif char in _SHADES:
        shade = *ImageColor.getrgb(ink), round(255 * _SHADES[char])
        draw.rectangle((x, y, x + _WIDTH - 1, y + _HEIGHT - 1), shade)
    elif char in _ARMS:
        reach, middle = 3 if char in _HEAVY_ARMS else 1, (x + _WIDTH // 2, y + _HEIGHT // 2)
        left, top, right, bottom = (c + side * reach for side in (-1, 1) for c in middle)
        arms = _ARMS[char]
        draw.rectangle(
            (x if "l" in arms else left, top, x + _WIDTH if "r" in arms else right, bottom), ink
        )
        draw.rectangle(
            (left, y if "u" in arms else top, right, y + _HEIGHT if "d" in arms else bottom), ink
        )
    else:
        draw.text((x, y + 1), char, ink, font)


def _colour(name, default):
    if name == "default":
        return default
    return f"#{name}" if set(name) <= set("0123456789abcdef") else name.removeprefix("bright")
