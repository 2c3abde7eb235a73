"""The server's answers, as objects whose attributes are the API's fields."""
