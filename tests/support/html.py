from html.parser import HTMLParser


def form_data(page):
    """What a browser would submit from a page's inputs."""
    data = {}

    class Inputs(HTMLParser):
        textarea = None

        def handle_data(self, text):
            if self.textarea:
                data[self.textarea] = text.removeprefix("\n")

        def handle_endtag(self, tag):
            self.textarea = None

        def handle_starttag(self, tag, attrs):
            given = dict(attrs)
            if tag == "textarea":
                self.textarea = given["name"]
            elif tag == "select":
                self.select = given["name"]
            elif tag == "option" and "selected" in given:
                data[self.select] = given["value"]
            elif tag == "input" and "name" in given and given["type"] != "submit":
                if given["type"] != "checkbox":
                    data[given["name"]] = given.get("value", "")
                elif "checked" in given:
                    data[given["name"]] = "on"

    Inputs().feed(page.text)
    return data


def text_of(page, element="main"):
    """The words in the element with this id, as a reader sees them."""
    words = []

    class Text(HTMLParser):
        tag, depth = None, 0

        def handle_starttag(self, tag, attrs):
            if dict(attrs).get("id") == element:
                self.tag, self.depth = tag, 1
            elif self.depth and tag == self.tag:
                self.depth += 1

        def handle_endtag(self, tag):
            self.depth -= tag == self.tag and self.depth > 0
            words.append(" " * (tag in ("td", "th", "li", "p", "h1", "h2")))

        def handle_data(self, data):
            words.append(data * (self.depth > 0 and self.lasttag != "script"))

    Text().feed(page.text)
    return " ".join("".join(words).split())
