import _thread
import itertools
import threading
import time
from types import SimpleNamespace

import pytest

from composerkit.core.threads import STEADY_WORKERS, background, run_all, unlocked_property


def test_calls_run_side_by_side_and_results_keep_their_order():
    together = threading.Barrier(4, timeout=30)

    def square(number):
        together.wait()
        return number * number

    assert run_all(square, iter(range(12)), 4) == [number * number for number in range(12)]
    assert run_all(square, [], 4) == []


@pytest.mark.parametrize("stop", [ValueError, KeyboardInterrupt])
def test_a_failure_or_ctrl_c_stops_the_rest_and_waits_for_calls_in_flight(stop):
    started, ended = [], []

    def work(number):
        if number == 3 and stop is ValueError:
            raise ValueError
        if number == 3:
            _thread.interrupt_main()
        started.append(number)
        time.sleep(0.01)
        ended.append(number)

    with pytest.raises(stop):
        run_all(work, range(10_000), 4)
    assert sorted(started) == sorted(ended)
    assert len(started) < 5000


def test_when_calls_get_slow_only_the_steady_workers_carry_on():
    workers, ticks = 2 * STEADY_WORKERS, itertools.count(step=100)
    clock, together = SimpleNamespace(steady=lambda: next(ticks)), threading.Barrier(workers, timeout=30)

    def work(number):
        if number < workers:
            together.wait()
        time.sleep(0.001)  # lets every worker that would go on do so
        return threading.get_ident()

    threads = run_all(work, range(200), workers, clock)
    assert len(set(threads[:workers])) == workers
    assert len(set(threads[workers:])) <= STEADY_WORKERS


def test_background_gives_the_result_or_the_failure():
    assert background(int, "ff", base=16).result() == 255
    assert isinstance(background(int, "x").exception(), ValueError)


def test_a_property_that_waits_holds_up_no_other_instance_and_is_kept():
    together = threading.Barrier(2, timeout=30)

    class Remote:
        @unlocked_property
        def answer(self):
            return [together.wait()]

    remotes = [Remote(), Remote()]
    answers = run_all(lambda remote: remote.answer, remotes, 2)
    assert sorted(answers) == [[0], [1]]
    assert remotes[0].answer is answers[0]
