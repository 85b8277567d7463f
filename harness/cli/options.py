"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SideA = Annotated[str, Argument(metavar="A", help="A name from `list`, your code as file.py:name, or a model file.")]
SideB = Annotated[str, Argument(metavar="B", help="The same; or outputs:FILE, with what a device gave for --data.")]
Cell = Annotated[str | None, Option("--cell", metavar="C", help="lstm, gru, rnn-tanh or rnn-relu.")]
Dtype = Annotated[str | None, Option("--dtype", metavar="D", help="float32 (default), float64, float16 or bfloat16.")]
Cases = Annotated[int, Option("--cases", metavar="N", help="Cases for each cell.")]
CasesByCost = Annotated[
    int | None, Option("--cases", metavar="N", help="Cases for each cell or model: 100, or fewer if they are costly.")
]
OnlyData = Annotated[bool, Option("--only-data", help="Run only --data and the controls, and no generated case.")]
Budget = Annotated[
    float | None, Option("--budget", metavar="S", help="Stop after S seconds. A run that is cut short never passes.")
]
Seed = Annotated[int, Option("--seed", metavar="S", help="The same seed gives the same result.")]
Layout = Annotated[
    str | None, Option("--layout", metavar="L", help="batch-major or time-major, for a function or model.")
]
Form = Annotated[
    str | None, Option("--form", metavar="F", help="Your cell means to store its gates as torch, keras or onnx.")
]
Padding = Annotated[
    str | None, Option("--padding", metavar="P", help="left, if lengths count back from the last step.")
]
Python = Annotated[
    list[str] | None, Option("--python", metavar="SIDE=PATH", help="Run side a or b in another interpreter.")
]
Scope = Annotated[str | None, Option("--scope", metavar="S", help="Models: whole, or only their recurrent layers.")]
Data = Annotated[
    list[str] | None,
    Option(
        "--data",
        metavar="[NAME=]F",
        help="Your examples: .npz, .npy, .pt, .safetensors, .h5, .csv, .parquet, .wav or a folder. Repeat it for more.",
    ),
]
Bind = Annotated[
    list[str] | None,
    Option("--bind", metavar="A=B", help="Pair inputs of two models; or give a cell's parameter a role or a value."),
]
State = Annotated[list[str] | None, Option("--state", metavar="OUT=IN", help="Whole models: feed an output back.")]
Hop = Annotated[int | None, Option("--hop", metavar="N", help="A model of one frame: the new samples in each.")]
Frame = Annotated[int | None, Option("--frame", metavar="N", help="And all its samples, if the model does not say.")]
Trust = Annotated[bool, Option("--trust", help="Load files that can run code: TorchScript, .pt2, SavedModel.")]
Weights = Annotated[str | None, Option("--weights", metavar="a", help="Whole models: run B with A's weights.")]
Pins = Annotated[list[str] | None, Option("--pin", metavar="FIELD=VALUE", help="Fix a field, as in hidden=128.")]
Allow = Annotated[list[str] | None, Option("--allow", metavar="CAUSE", help="Accept a cause and judge the rest.")]
Strict = Annotated[bool, Option("--strict", help="Let length 0 and NaN in the padding decide the verdict.")]
Timeout = Annotated[float | None, Option("--timeout", metavar="S", help="Seconds that a side may take for a case.")]
Corpus = Annotated[Path | None, Option("--corpus", metavar="DIR", help="Save failures here, and replay them first.")]
Inputs = Annotated[Path | None, Option("--inputs", metavar="F", help="Layers: run them on your own x.")]
Assume = Annotated[
    list[str] | None,
    Option("--assume", metavar="KEY=VALUE", help="Model files: a convention that is not recorded."),
]
Force = Annotated[bool, Option("--force", help="Overwrite OUT.")]
Json = Annotated[Path | None, Option("--json", metavar="F", help="Write the result as JSON.")]
Html = Annotated[Path | None, Option("--html", metavar="F", help="Write a self-contained HTML report.")]
Junit = Annotated[Path | None, Option("--junit", metavar="F", help="Write JUnit XML.")]
