from guardrails_site.access.models import Role
from orders.models import Halt
from tests.orders.desk.support import logged_in, text_of
from tests.support.gate import buy


def test_the_kill_switch_blocks_opens_until_someone_resumes_with_a_reason(gate):
    desk = logged_in(Role.RISK_MANAGER)

    shown = desk.post("/admin/halts/new/", {"scope": "account:main"}, follow=True)
    assert "Opens are halted for account main" in text_of(shown)
    assert gate.codes(buy(1)) == ["HALTED"]

    resume = f"/admin/halts/{Halt.objects.get().pk}/resume/"
    assert "Give a reason" in text_of(desk.post(resume, {"reason": " "}, follow=True))
    assert gate.codes(buy(1)) == ["HALTED"]
    desk.post(resume, {"reason": "A false alarm."})
    assert gate.codes(buy(1)) == []
