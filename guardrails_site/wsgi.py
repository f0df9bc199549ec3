import os

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "guardrails_site.settings")
application = get_wsgi_application()

from guardrails_site.audit import tally  # noqa: E402  Models load only once Django is set up.

tally.flush_in_background()
