from html.parser import HTMLParser


def form_data(page):
    """What a browser would submit from a page's inputs."""
    data = {}

    class Inputs(HTMLParser):
        def handle_starttag(self, tag, attrs):
            given = dict(attrs)
            if tag == "select":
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
