"""The lunch agent as a web service whose workers may die at any moment.

    export TENURE_STORE=postgresql://...
    tenure init
    gunicorn --preload --workers 2 --pythonpath examples openai_agents_gunicorn:app
    curl localhost:8000/ana -d "I am vegan. Order my lunch."

With LUNCH_CRASHES=1, a request to `/ana?crash` kills its worker in the middle of the order. LUNCH_MODEL names a real
model. A real service takes the user from its login, and never from the path.
"""

import os

from openai_agents_lunch import ask_the_kitchen, reply

import tenure

LONGEST_MESSAGE = 10_000

# This opens nothing, so it is safe to preload. Each worker boots a run of its own at its first request.
run = tenure.attach(os.environ.get("TENURE_STORE", "tenure.db"), "lunch")


def app(environ, start_response):
    user, length = environ["PATH_INFO"].strip("/"), int(environ.get("CONTENT_LENGTH") or 0)
    if not user.isalnum() or not 0 < length <= LONGEST_MESSAGE:
        return respond(start_response, "400 Bad Request", f"POST a message of up to {LONGEST_MESSAGE} bytes to /USER.")
    text = environ["wsgi.input"].read(length).decode(errors="replace")
    run.recover()  # a sibling may have died since this worker booted
    run.calls.recover(ask_the_kitchen)
    crash = environ["QUERY_STRING"] == "crash" and os.environ.get("LUNCH_CRASHES") == "1"
    return respond(start_response, "200 OK", reply(run, user, text, model=os.environ.get("LUNCH_MODEL"), crash=crash))


def respond(start_response, status, text):
    start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
    return [f"{text}\n".encode()]
