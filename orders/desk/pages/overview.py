from django.http import HttpResponse
from django.shortcuts import render

from orders.desk.navigation import Link
from orders.desk.page import DeskRequest, page


@page
def overview(request: DeskRequest) -> HttpResponse:
    return render(request, "desk/base.html", {"title": "Overview"})


sidebar = [Link("Overview", "admin:index", "dashboard", order=0)]
