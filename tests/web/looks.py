"""What a reader sees of a page, and does to it."""

import re
import subprocess
from typing import NamedTuple

import numpy as np

from tests.support.needs import program

HOSTILE = '</script></td><img src=x onerror="window.ran=1"><!-- <b>&amp; [/x] ${1} %{x}'
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
_EACH_TEXT = """(test) => {
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const found = [];
  while (walker.nextNode()) {
    const [node, parent] = [walker.currentNode, walker.currentNode.parentElement];
    const counts = parent.checkVisibility() && !parent.closest(":disabled, svg");
    if (counts && node.data.trim() && test(node, parent)) found.push(node.data);
  }
  return found;
}"""
_IS_CUT = """(node, parent) => {
  const range = new Range();
  range.selectNode(node);
  const edge = (parent.closest(".card") ?? document.body).getBoundingClientRect().right;
  return range.getBoundingClientRect().right > Math.min(edge, document.body.clientWidth) + 1;
}"""
_IS_FAINT = """(_, parent) => {
  const paint = (window.paint ??= new OffscreenCanvas(1, 1).getContext("2d"));
  const luminance = (colours) => {
    for (const colour of colours) Object.assign(paint, { fillStyle: colour }).fillRect(0, 0, 1, 1);
    const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map((c) => linear(c / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = [];
  for (let it = parent; it; it = it.parentElement) {
    behind.unshift(getComputedStyle(it).backgroundColor);
  }
  const ratio = luminance(behind) / luminance([getComputedStyle(parent).color]);
  return Math.max(ratio, 1 / ratio) < 4.5;
}"""


def hidden_text(page):
    """What lies beyond the right edge of its card or of the screen."""
    return page.evaluate(f"({_EACH_TEXT})({_IS_CUT})")


def faint_text(page):
    """What has less contrast than WCAG asks for."""
    return page.evaluate(f"({_EACH_TEXT})({_IS_FAINT})")


def time_range(page):
    return page.evaluate("document.getElementById('figure').layout.xaxis.range")


def traces(page, name):
    """Those that are drawn under that name: one for each graph or row that has it."""
    found = "(name) => document.getElementById('figure').data.filter((it) => it.name === name)"
    return page.evaluate(found, name)


def place_of(page, time, name):
    """The pixel at that time, on the first graph or lane with a trace of that name, in view."""
    area = page.locator(f".nsewdrag[data-subplot='x{traces(page, name)[0]['yaxis']}']")
    area.evaluate("(it) => it.scrollIntoView({block: 'center'})")
    box, (start, end) = area.bounding_box(), time_range(page)
    return box["x"] + box["width"] * (time - start) / (end - start), box["y"] + box["height"] / 2


def drag(page, start, end, name):
    page.mouse.move(*place_of(page, start, name))
    page.mouse.down()
    page.mouse.move(*place_of(page, end, name), steps=3)
    page.mouse.up()


def swipe(page, start, across, down, meanwhile=lambda: None):
    session, (x, y) = page.context.new_cdp_session(page), start

    def touch(kind, *points):
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    touch("touchStart", {"x": x, "y": y})
    for share in (0.2, 0.4, 0.6, 0.8, 1):
        touch("touchMove", {"x": x + share * across, "y": y + share * down})
        if share == 0.4:
            meanwhile()
    touch("touchEnd")


class Sheet(NamedTuple):
    """Its pixels are points."""

    pixels: np.ndarray
    words: list[tuple[str, float, float]]
    """Each with the middle of its box."""


def printed(page, folder, paper="A4"):
    page.pdf(path=(path := folder / "page.pdf"), format=paper)
    subprocess.run([program("pdftoppm"), "-r", "72", path, folder / "sheet"], check=True)
    boxes = subprocess.check_output([program("pdftotext"), "-bbox", path, "-"], text=True)
    sheets = []
    for picture, text in zip(sorted(folder.glob("*.ppm")), boxes.split("<page ")[1:], strict=True):
        _, size, _, pixels = picture.read_bytes().split(b"\n", 3)
        width, height = map(int, size.split())
        found = re.findall(r'xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)">(.*?)<', text)
        words = [(it[4], *np.array(it[:4], float).reshape(2, 2).mean(axis=0)) for it in found]
        sheets.append(Sheet(np.frombuffer(pixels, np.uint8).reshape(height, width, 3), words))
    return sheets
