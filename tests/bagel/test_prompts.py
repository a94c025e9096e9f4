import json
from pathlib import Path

import pytest

from timeomni.models.bagel import prompts

# As in the authors' demo samples and inference script (AntonGuan/TimeOmni-VL).
TRAINED = json.loads((Path(__file__).parent / "trained_prompts.json").read_text())
OURS = {
    "planning_system": prompts.PLANNING_SYSTEM,
    "reasoning_system": prompts.REASONING_SYSTEM,
    "forecast_instruction": prompts.forecast_instruction(2, 288, context_cycles=4, horizon_cycles=2),
    "forecast_thought": prompts.forecast_thought(2, 288, context_cycles=4, horizon_cycles=2),
    "imputation_instruction": prompts.imputation_instruction(2, 288, cycles=6),
    "imputation_thought": prompts.imputation_thought(2, 288, cycles=6, gaps=[(1, 3, 4), (2, 4, 5)]),
    "count_question": prompts.count_question(),
    "range_question": prompts.range_question(variable=1),
    "box_question": prompts.box_question(136, 4, variable=1, cycle=1),
    "compare_question": prompts.compare_question(136, 4, variable=1, cycle=34, other_cycle=8),
    "trend_question": prompts.trend_question(136, 4, variable=1, cycle=23, centre=0, scale=0),
}


@pytest.mark.parametrize("name", TRAINED)
def test_the_wording_is_the_trained_one(name):
    assert OURS[name] == TRAINED[name]


def test_boxes_leave_out_the_rows_below_the_last_band():
    thought = prompts.imputation_thought(3, 24, cycles=9, gaps=[(3, 9, 9)])
    assert "summary: Var3: missing cycles 9-9, bbox=[(796, 596), (895, 893)]. First" in thought
