"""The admin site. It registers no model, so no row can be edited except through a use case."""

from django.urls import URLPattern, URLResolver, path
from unfold.sites import UnfoldAdminSite

from guardrails_site.access import login_pages
from orders.desk.pages.overview import overview


class DeskSite(UnfoldAdminSite):  # type: ignore[misc]
    def get_urls(self) -> list[URLPattern | URLResolver]:
        return [path("", overview, name="index"), *login_pages.urlpatterns]


site = DeskSite()
