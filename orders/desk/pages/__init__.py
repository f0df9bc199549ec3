"""Each module here is found by `orders.desk.navigation`. See "Adding a page" in docs/desk.md."""
