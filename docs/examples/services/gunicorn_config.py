from fastlsprof.middleware import WSGI


def post_worker_init(worker):
    worker.wsgi = WSGI(worker.wsgi, "profiles", slower_than=0.05)
