from support import ROOT, command, output_text, write


def example(name, *arguments):
    done = command("run", ROOT / "examples" / f"{name}.py", *arguments, "--block-size", 16)
    assert done.returncode == 0, done.stderr
    return done


def books():
    write("books/one", "the cat saw\nthe dog and the cat\n")
    write("books/two", "The dog!\n")
    return "books"


def test_wordcount():
    assert (
        example("wordcount", books()).stdout
        == "The\t1\nand\t1\ncat\t2\ndog\t1\ndog!\t1\nsaw\t1\nthe\t3\n"
    )


def test_top_words():
    assert example("top_words", books(), "--param", "n=2").stdout == "the\t3\ncat\t2\n"


def test_inverted_index():
    index = example("inverted_index", books()).stdout
    assert 'cat\t["books/one"]\ndog\t["books/one", "books/two"]\n' in index


def test_sessions():
    log = write("log", "ann\t5000\t/a\nbob\t1\t/a\nann\t1\t/b\nann\t1801\t/c\n")
    assert example("sessions", log).stdout == "ann\t2\nbob\t1\n"


def test_join():
    customers = write("customers.csv", "id,name\n1,Ann\n2,Bob\n")
    done = example("join", customers, write("orders.csv", "item,customer\ntea,1\njam,3\nink,1\n"))
    assert done.stdout == "Ann\ttea\nAnn\tink\n"
    assert "orders with no customer: 1" in done.stderr


def test_total_sort():
    names = [f"name {n * 37 % 101}\n" for n in range(101)]
    example("total_sort", write("names", "".join(names)), "-o", "out", "--reducers", 4)
    assert output_text("out") == "".join(sorted(names))
