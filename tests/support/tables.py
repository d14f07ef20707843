"""Table models, and a parser of reports, that several tests share."""

from html.parser import HTMLParser

from nbgui.tables.io.dataset_reader import read_dataset
from nbgui.tables.preparation import prepare_table
from nbgui.tables.spec import TableSpec
from nbgui.tables.training import fit


def prepare_test_table(path, **choices):
    spec = TableSpec(**choices)
    return prepare_table(read_dataset(path, spec.reading), spec)


def prepare_columns(write, columns, **choices):
    """Write `columns`, a dict of names and cells, as a CSV file, and prepare it. The default label is "class"."""
    lines = [",".join(columns), *(",".join(map(str, row)) for row in zip(*columns.values(), strict=True))]
    return prepare_test_table(write("\n".join(lines)), **{"label": "class"} | choices)


def fit_test_model(path, **choices):
    return fit(prepare_test_table(path, **choices), TableSpec(**choices))


class HtmlPage(HTMLParser):
    """The elements and the non-blank texts of an HTML file, in order."""

    def __init__(self, path):
        super().__init__()
        self.source = path.read_text("utf-8")
        self.elements = []
        self.texts = []
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data.strip())

    def find_elements(self, name):
        return [attributes for tag, attributes in self.elements if tag == name]

    def get_texts_after(self, text, count=None):
        return self.texts[self.texts.index(text) + 1 :][:count]
