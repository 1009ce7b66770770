"""Counting a scheduled program. `.ci/check_kernels.py` counts real ones."""

import importlib.util

import pytest

from jaxcluster.testing import census

PROGRAM = """
%fused (p: f32[]) -> f32[] {
  %p = f32[] parameter(0)
  ROOT %inside = f32[] copy(%p)
}

%test (p: f32[]) -> pred[] {
  ROOT %less = pred[] fusion(%p), kind=kLoop, calls=%fused
}

%branch (p: f32[]) -> f32[] {
  ROOT %sorted = f32[] sort(%p), to_apply=%fused
}

%turn (p: f32[]) -> f32[] {
  %a = (f32[], f32[]) fusion(%p), kind=kLoop, calls=%fused
  %b = f32[] get-tuple-element(%a), index=0
  %c = f32[] conditional(%b, %b), branch_computations={%branch, %branch}
  ROOT %d = f32[] while(%c), condition=%test, body=%branch
}

ENTRY %main () -> f32[] {
  %zero = f32[] fusion(), kind=kLoop, calls=%fused
  ROOT %loop = f32[] while(%zero), condition=%test, body=%turn, metadata={op_name="jit(f)/rollout/while"}, TRIPS
}
""".replace("TRIPS", 'backend_config={"known_trip_count":{"n":"10"}}')


def test_a_program_counted_by_hand():
    assert census.count(PROGRAM) == ((41, 20), {"rollout": (4, 2)})


def test_without_the_extra_it_says_what_to_install(command, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if "cuda" in name else find(name))
    assert "[compile]" in command("bench --compile-for h100", 2)[1]
    with pytest.raises(ValueError, match="unknown target"):
        census.device("abacus")
