"""One view runs the agent for the signed-in user, and another takes their confirmation."""

import atexit

from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.http import require_POST

from django_shop.assistant import agent
from governed import Principal, Result, Runtime

runtime = Runtime(carry_over=True)  # one for the process
atexit.register(runtime.close, 20, suspend=True)


@require_POST
@login_required
def ask(request: HttpRequest) -> JsonResponse:
    customer = Principal(str(request.user.pk))
    return reply(runtime.run_sync(agent, request.POST["message"], principal=customer, thread="chat"))


@require_POST
@login_required
def confirm(request: HttpRequest) -> JsonResponse:
    customer = Principal(str(request.user.pk))
    waiting = {each.call: each for each in runtime.approvals_sync(principal=customer)}
    if not (question := waiting.get(request.POST["call"])):
        raise Http404
    runtime.approve_sync(question.call, by=customer)
    return reply(runtime.resume_sync(agent, question.run))


def reply(result: Result[str]) -> JsonResponse:
    waiting = [{"call": each.call, "tool": each.tool, "arguments": each.arguments} for each in result.approvals]
    return JsonResponse({"status": result.status, "answer": result.output, "confirm": waiting})


urlpatterns = [path("ask", ask), path("confirm", confirm)]
