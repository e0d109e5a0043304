import time
import uuid
from pathlib import Path

from celery import Celery, Task

from fastlsprof import Sampler


class ProfiledTask(Task):
    def __call__(self, *args, **kwargs):
        start = time.perf_counter()
        with Sampler(context=True) as sampler:
            result = super().__call__(*args, **kwargs)
        if time.perf_counter() - start > 0.05:
            Path("profiles").mkdir(0o700, exist_ok=True)
            sampler.recording().save(f"profiles/{self.name}-{uuid.uuid4().hex}.prof")
        return result


app = Celery(task_cls=ProfiledTask)


@app.task
def send_receipts():
    time.sleep(0.1)
