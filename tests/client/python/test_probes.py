import numpy as np
import pytest
import torch

import optatlas
from support import column, points

CURVATURES = np.array([1.0, 4.0, 10.0])
FORMS = {
    "list": lambda v: v.tolist(),
    "numpy": lambda v: v,
    "parts": lambda v: [v[:1], v[1:]],
    "torch": torch.from_numpy,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_columns_follow_their_definitions(form):
    solution, x = np.array([1.0, -1.0, 0.5]), np.array([3.0, 2.0, 1.0])
    probes = optatlas.Probes(form(solution))
    before, gradient_before = x.copy(), CURVATURES * (x - solution)
    assert "secant_product" not in probes(form(x), form(gradient_before))
    x -= 0.1 * gradient_before  # In place, as optimizers do.
    gradient = CURVATURES * (x - solution)
    with pytest.raises(ValueError, match="3 parameters, but the gradient has 2"):
        probes(form(x), form(gradient[:2]))
    columns = {name: float(value) for name, value in probes(form(x), form(gradient)).items()}
    assert columns == pytest.approx(
        {
            "param_norm": np.linalg.norm(x),
            "grad_norm": np.linalg.norm(gradient),
            "param_change_norm": np.linalg.norm(x - before),
            "grad_change_norm": np.linalg.norm(gradient - gradient_before),
            "secant_product": (gradient - gradient_before) @ (x - before),
            "solution_distance": np.linalg.norm(x - solution),
            "solution_product": gradient @ (x - solution),
        }
    )


def test_a_models_secants_lie_between_its_curvatures():
    x, unused = torch.ones(3, requires_grad=True), torch.ones(2, requires_grad=True)
    optimizer, probes = torch.optim.SGD([x, unused], lr=0.05), optatlas.Probes()
    with optatlas.start(offline=True) as run:
        for step in range(60):
            optimizer.zero_grad()
            loss = (torch.tensor(CURVATURES) * x * x).sum() / 2
            loss.backward()
            run.log(step, loss=loss, **probes(iter([x, unused])))
            optimizer.step()
    rows = points(run)
    secants = np.array(column(rows, "secant_product"))
    secants /= np.square(column(rows, "param_change_norm"))
    assert secants.max() <= 10 and secants[-1] == pytest.approx(1, rel=1e-3)
