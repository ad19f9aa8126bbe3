"""Run by `test_web_examples.py`: a Django site with the example's app, and two customers. Prints what they are told."""

import json

import django
from django.conf import settings
from django.core.management import call_command
from django.test import Client

settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["testserver"],
    ROOT_URLCONF="django_shop.views",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}},
    INSTALLED_APPS=[*(f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions")), "django_shop"],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
)


def main():
    from django.contrib.auth.models import User
    from django_shop.models import Order

    call_command("migrate", run_syncdb=True, verbosity=0)
    mina, otto = Client(), Client()
    for client, name in ((mina, "mina"), (otto, "otto")):
        client.force_login(User.objects.create(username=name))
    Order.objects.create(customer=User.objects.get(username="mina"))

    seen = {"otto": otto.post("/ask", {"message": "Cancel order 1"}).json()["answer"]}
    [waiting] = mina.post("/ask", {"message": "Cancel order 1"}).json()["confirm"]
    seen["otto confirms"] = otto.post("/confirm", {"call": waiting["call"]}).status_code
    seen["before"] = Order.objects.get().status
    seen["mina"] = mina.post("/confirm", {"call": waiting["call"]}).json()["answer"]
    seen["after"] = Order.objects.get().status
    print(json.dumps(seen))


if __name__ == "__main__":
    django.setup()
    main()
