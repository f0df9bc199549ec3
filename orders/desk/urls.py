from django.urls import include, path

from orders.admin import site
from orders.desk.navigation import declared

urlpatterns = [path("", include((declared("urlpatterns"), "desk"))), path("", site.urls)]
