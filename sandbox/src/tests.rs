use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::{BUILTINS, Helpers, METHODS, Refusal, Scorer};

struct Fixed;

impl Helpers for Fixed {
    fn call(&self, name: &str, arguments: &[Value]) -> Result<Value, String> {
        if name == "text_similarity" { Ok(json!(0.5)) } else { Ok(json!(arguments)) }
    }
}

fn run(body: &str) -> Result<f64, Refusal> {
    let source = format!("def score(message, image):\n    {}", body.replace('\n', "\n    "));
    let image = json!({"description": "Sales by région", "age": 2, "rivals": ["a map"]});
    let mut scores = Scorer::compile(&source)?.run("Is the sales chart up?", vec![image; 2], Arc::new(Fixed));
    assert_eq!(scores[0], scores[1], "one run saw another");
    scores.remove(0)
}

#[test]
fn ordinary_python_means_what_it_does_in_cpython() {
    let cases = [
        ("return len(set(message.lower().split()) & {'sales', 'chart', 'map'})", 2.0),
        ("a = b = [1]\na += [2]\nreturn len(b)", 2.0),
        ("d = {}\nfor c in 'abca':\n    d[c] = d.get(c, 0)\n    d[c] += 2\nreturn max(d.values())", 4.0),
        ("n: int = 7\nwhile n > 2:\n    n //= 2\nreturn n ** -1 + (-7) % 3", 3.0),
        (
            "return len(sorted(message.split(), key=lambda w: -len(w))[0]) + len(min(['ab', 'c'], key=len))",
            6.0,
        ),
        ("return float(f'{text_similarity(message, \"x\") / 3:.2f}')", 0.17),
        ("return image['description'].find('gion') + len(image['description'][::2])", 19.0),
        ("image['rivals'].append(1)\nreturn len(image['rivals'])", 2.0),
        ("return sum(i * w for i, (w, _) in enumerate(zip([1, 2, 3], 'abc')))", 8.0),
        ("return len([*(c for c in 'ab')]) + (1 in (1 / x for x in [1, 0]))", 3.0),
        ("return any(1 / x for x in [1, 0]) and 1 < 2 <= 2", 1.0),
        ("return len(text_tokens({'a': [True, None, 1.5]})[0]['a'])", 3.0),
    ];
    for (body, expected) in cases {
        assert_eq!(run(body), Ok(expected), "{body}");
    }
}

#[test]
fn a_refusal_names_the_line_and_the_cause() {
    let cases = [
        ("x = 1\nimport re", "line 3: imports"),
        ("def inner():\n    pass", "line 2: nested functions"),
        ("return message.__class__", "line 2: `.__class__`"),
        ("return open('x')", "line 2: `open` cannot be called"),
        ("return '{0}'.format(1)", "line 2: the method `format`"),
        ("f = lambda: 1", "line 2: a lambda"),
        ("return f'{1:999999}'", "line 2: a format"),
        ("global x", "line 2: this statement"),
        ("return (1", "line 2: syntax error"),
        ("x = 1\nreturn image['missing']", "line 3: KeyError"),
        ("return len(str([(c for c in message)]))", "line 2: ValueError: a generator"),
        ("return image[(c for c in message):]", "line 2: ValueError: a generator"),
        ("return '5'", "TypeError: score must return a finite number"),
        ("return float('nan')", "TypeError: score must return a finite number"),
        ("return max([1], key=score)", "line 2: NameError"),
    ];
    for (body, expected) in cases {
        let refusal = run(body).unwrap_err().to_string();
        assert!(refusal.starts_with(expected), "{body}: {refusal}");
    }
}

#[test]
fn runaway_work_ends_and_the_interpreter_goes_on() {
    let cases = [
        ("while 1:\n    pass", "too much work"),
        ("return 7 ** 7 ** 12", "64 bits"),
        ("return 1 << 10 ** 12", "64 bits"),
        ("return len('ab' * 10 ** 11)", "too much work"),
        ("return len([[0] * 900] * 900)", "too much work"),
        ("return min(range(10 ** 15))", "too much work"),
        ("t = (0,)\nfor _ in range(70):\n    t = (t, t)\nreturn len({t})", "nested too deeply"),
        ("x = []\nx.append([x])", "inside itself"),
        ("x = [0]\nwhile x:\n    x.extend(zip(x))", "too much work"),
        ("s = 'a' * 9000\nreturn len(s.replace('a', s))", "too much work"),
        ("s = 'a' * 9000\nreturn len(s.join(s))", "too much work"),
        ("return len('%999999999d' % 1)", "f-string"),
        ("g = [1]\nfor _ in range(3000):\n    g = (x for x in g)\nreturn sum(g)", "RecursionError"),
        ("return sum(text_similarity('a', 'b') for _ in range(99))", "32 helper calls"),
    ];
    for (body, expected) in cases {
        let refusal = run(body).unwrap_err().to_string();
        assert!(refusal.contains(expected), "{body}: {refusal}");
        assert_eq!(run("return 1"), Ok(1.0));
    }
    for deep in ["(".repeat(3000), "-".repeat(3000) + "1", "not ".repeat(3000) + "1", "1+".repeat(7000) + "1"]
    {
        assert!(run(&format!("return {deep}")).unwrap_err().reason.contains("nested too deeply"));
    }
}

#[test]
fn the_published_scorer_gives_71() {
    struct Published;
    impl Helpers for Published {
        fn call(&self, name: &str, _: &[Value]) -> Result<Value, String> {
            Ok(if name == "nli_scores" { json!({"entailment": 0.5}) } else { json!(0.625) })
        }
    }
    let scorer = Scorer::compile(include_str!("../../examples/published_scorer.py")).unwrap();
    assert_eq!(
        scorer.run("What does the chart show?", vec![json!({"description": ""})], Arc::new(Published)),
        [Ok(71.0)]
    );
}

fn expression() -> impl Strategy<Value = String> {
    let leaves = [
        "x", "y", "message", "image", "0", "-3", "70000", "10**18", "1e308", "'é a'", "''", "None", "[]",
        "{}", "True",
    ];
    prop::sample::select(leaves.to_vec()).prop_map(String::from).prop_recursive(3, 12, 3, |inner| {
        let forms = ["[A, B]", "(A, B)", "{A: B}", "{A}", "A[B]", "A[B:]", "A[::B]", "f'{A}{B:.3f}'", "[*A]", "[B for x in A]", "(B for y in A)", "-A"];
        let operators = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "|", "&", "<", "==", "in", "and"].map(|op| format!("(A {op} B)"));
        let calls = BUILTINS.iter().flat_map(|name| [format!("{name}(A)"), format!("{name}(A, B)")]);
        let methods = METHODS.iter().flat_map(|name| [format!("(A).{name}()"), format!("(A).{name}(B)"), format!("(A).{name}(B, B)")]);
        let simple = prop::sample::select([&forms.map(String::from)[..], &operators].concat());
        let form = prop_oneof![2 => simple, 1 => prop::sample::select(calls.collect::<Vec<_>>()), 1 => prop::sample::select(methods.collect::<Vec<_>>())];
        (form, inner.clone(), inner).prop_map(|(form, a, b)| form.replace('B', "\0").replace('A', &a).replace('\0', &b))
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn generated_programs_end_without_harm(a in expression(), b in expression(), start in 0..4_usize) {
        let start = ["[1, 2]", "'a b'", "{1: [2]}", "3"][start];
        let outcome = run(&format!("x = y = {start}\nfor _ in range(10 ** 4):\n    x = {a}\n    y += {b}\nreturn len(str(x))"));
        prop_assert!(outcome.as_ref().err().is_none_or(|refusal| refusal.line.is_some()), "{outcome:?}");
    }
}
