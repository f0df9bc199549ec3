from django.db import DatabaseError, connection
from django.http import HttpRequest, JsonResponse
from django.urls import include, path
from django.views.generic import RedirectView

from guardrails_site.access.first_admin import first_admin_page


def healthz(request: HttpRequest) -> JsonResponse:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM django_migrations LIMIT 1")
    except DatabaseError:
        return JsonResponse({"status": "database unavailable"}, status=503)
    return JsonResponse({"status": "ok"})


urlpatterns = [
    path("api/", include("orders.api.urls")),
    path("healthz", healthz),
    path("welcome", first_admin_page),
    path("admin/", include("orders.desk.urls")),
    path("", RedirectView.as_view(url="/admin/")),
]
