from pathlib import Path

import pytest

from ace import InputError
from ace.evaluation import read_samples


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.jsonl", '{"question": "Sum, é?", "ground_truth": 1.50}\n\n{"question": "b", "ground_truth": 0}'),
        ("a.json", '\ufeff[{"Input": "Sum, é?", "Target": "1.50"},\r\n{"Input": "b", "Target": 0}]'),
        ("a.json", '{"samples": [{"prompt": "Sum, é?", "answer": "1.50"}, {"prompt": "b", "answer": "0"}]}'),
        ("a.csv", 'question,answer\n"Sum, é?",1.50\nb,0\n'),
        ("a.csv", "\ufeffExport of May\r\n\r\n Question ;Ground Truth\r\nSum, é?;1.50\r\n;\r\nb;0\r\n"),
        ("a.txt", "answer\tquestion\n1.50\tSum, é?\n0\tb"),
    ],
)
def test_files_as_people_save_them(name, content):
    Path(name).write_bytes(content.encode())
    assert [(s.question, s.ground_truth) for s in read_samples(name)] == [("Sum, é?", "1.50"), ("b", "0")]


def test_named_columns_and_metadata():
    Path("a.jsonl").write_text('{"context": "q", "target": "t", "level": 2}')
    (sample,) = read_samples("a.jsonl", question="context")
    assert (sample.question, sample.context, sample.ground_truth, sample.metadata) == ("q", "", "t", {"level": 2})


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "no samples"),
        (b'{"question": "a"}\n{oops', "line 2"),
        (b'{"question": "a"}\n{"answer": "b"}', "line 2 has no question"),
        (b'{"text": "a"}', "--question-column"),
        (b"question,answer\na,1,200\n", "line 2 has more cells"),
        (b"question,answer\na,1\nExported in May\n", "line 3 is not a row"),
        (b"question\ncaf\xe9", "UTF-8"),
    ],
)
def test_faults_are_named(content, cause):
    Path("data").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_samples("data")
