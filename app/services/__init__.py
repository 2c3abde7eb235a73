"""One use case a file. Services check access and own the transaction."""
