"""A threaded web server that gives each request a profile of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastlsprof

REQUESTS = 16
everyone = threading.Barrier(REQUESTS, timeout=30)  # only to make all the requests overlap


def render_item(number):
    return f"<li>{number}</li>"


def render_page(items):
    everyone.wait()
    for number in range(items):
        render_item(number)
    everyone.wait()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        with fastlsprof.Profile(threads="current") as profile:
            render_page(items=int(self.path[1:]))
        recording = profile.recording()
        calls = {f.name: f.calls for f in recording.functions if f.file == __file__}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{self.path}: {len(recording.threads)} thread, {calls}".encode())

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = REQUESTS


def get(items):
    connection = HTTPConnection(*server.server_address)
    connection.request("GET", f"/{items}")
    with connection.getresponse() as response:
        return response.read().decode()


with Server(("127.0.0.1", 0), Handler) as server, ThreadPoolExecutor(REQUESTS) as clients:
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    print(*clients.map(get, range(1, REQUESTS + 1)), sep="\n")
    server.shutdown()
