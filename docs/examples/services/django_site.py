"""A Django site in one file. In a project, the last line goes into wsgi.py."""

import time

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path

from fastlsprof.middleware import WSGI


def orders(request):
    time.sleep(0.1)
    return HttpResponse("3 orders")


urlpatterns = [path("orders", orders)]
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"])

application = WSGI(get_wsgi_application(), "profiles", slower_than=0.05)
