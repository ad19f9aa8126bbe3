"""A Django app: add `django_shop` to INSTALLED_APPS, and include `django_shop.views` among your URLs."""
