"""What threads are called when gevent has made greenlets of the threading module's."""

import pytest

from support.command_line import Folder
from support.sampled import needs_sampling
from support.third_party import need, python

PATCH = "from gevent import monkey; monkey.patch_all()"
PROGRAM = """
import _thread, threading
from rounds import sample_now
go, done = _thread.allocate_lock(), _thread.allocate_lock()
go.acquire(), done.acquire()
kept = []
class Early(threading.Thread): pass

def work():
    kept.append(threading.current_thread())
    with fastlsprof.scope("work"):
        sample_now()

def start_greenlets(*kinds):
    import gevent
    for kind in kinds * 3:
        kept.append(kind(target=work, name="green", daemon=True))
        kept[-1].start()  # it never yields, so it has ended by the time this returns
    gevent.spawn(work).join()

def real():
    go.acquire()
    start_greenlets(threading.Thread)
    done.release()
    go.acquire()

threading.current_thread().name = "boss"
threading.Thread(target=real, name="real", daemon=True).start()
{first}
{second}
with fastlsprof.{recorder} as recorder:
    start_greenlets(threading.Thread, Early)
    go.release()
    done.acquire()
print(*sorted(thread.name for thread in recorder.recording().threads))
"""


@pytest.mark.parametrize("patch_first", [True, False])
@pytest.mark.parametrize(
    "recorder",
    ["Profile(threads='all')", "Scopes()", pytest.param("Sampler()", marks=needs_sampling)],
)
def test_a_thread_keeps_its_own_name(recorder, patch_first, tmp_path):
    need("gevent")
    first, second = [PATCH, "import fastlsprof; fastlsprof.Sampler"][:: 1 if patch_first else -1]
    program = PROGRAM.format(**locals())
    assert python("-c", program, cwd=Folder(tmp_path).with_rounds().path).split() == [
        "boss",
        "real",
    ]
