from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from guardrails_site.access.models import Person
from guardrails_site.access.people import start_over
from guardrails_site.audit import chain


class Command(BaseCommand):
    help = "End a person's password and authenticator, and print a link that lets them back in."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("username")

    def handle(self, *, username: str, **_: Any) -> None:
        person = Person.objects.filter(username=username, is_active=True).first()
        if person is None:
            raise CommandError(f"No active person is called {username}.")
        path = start_over(person=person, actor=chain.SERVER)
        self.stdout.write("Open this on the server within a day. It works once.")
        self.stdout.write(f"{settings.PUBLIC_URL}{path}")
