"""The answers that pages, the API and `vcweb explain` share. They decide nothing themselves."""
