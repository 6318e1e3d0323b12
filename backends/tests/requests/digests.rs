//! Stored states and recall ids hold digests. These are the ones that release 0.1.0 gives.

use crate::{PNG, lower};

#[track_caller]
fn check(body: &str, expected: &str) {
    let digests: Vec<_> =
        lower(body.replace("PNG", PNG)).fragments.iter().map(|f| f.digest.to_string()).collect();
    assert_eq!(digests, expected.split_whitespace().collect::<Vec<_>>());
}

#[test]
fn anthropic() {
    check(
        r#"{"model":"claude-haiku-4-5","system":"Be kind.","tools":[{"name":"ls"},{"type":"browser_toolset_20260801"}],"messages":[
        {"role":"user","content":[
            {"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"JVBERi0xLjQK"}},
            {"type":"document","source":{"type":"text","data":"Serve the file as application/pdf, please."}}]},
        {"role":"assistant","content":[
            {"type":"thinking","thinking":"Hm.","signature":"s"},
            {"type":"tool_use","id":"a","name":"ls","input":{"path":"\ud83d"},"caller":{"type":"code_execution_20260120"}}]},
        {"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":"cut \ud83d"}]},
        {"role":"system","clear_at":"next_user_message","content":"Hurry."},
        {"role":"assistant","content":[{"type":"compaction","content":"We listed."}]},
        {"role":"user","content":"More."}]}"#,
        "7304cc7e10eb98c7 063184eb312dc9ec a225f351eab9d94f 4a8c72d2865c868a 9203fc576ffe3267
         ced0be7dc9e1f5f0 bc3c8ba19bdb301a d41b7e68210144b7 2876c9852ffc4831 ba3092ed11dd8bed
         283625d4d3c0b8c4",
    );
}

#[test]
fn chat() {
    check(
        r#"{"model":"claude-opus-5-5","tools":[{"type":"custom","custom":{"name":"sql"}}],"messages":[
        {"role":"user","cache_control":{"type":"ephemeral"},"content":[
            {"type":"file","file":{"file_data":"data:application/pdf;base64,JVBERi0xLjQK"}},
            {"type":"image_url","image_url":{"url":"PNG"}}]},
        {"role":"assistant","thinking_blocks":[{"signature":"s"}],"tool_calls":[
            {"id":"a","function":{"name":"ls","arguments":"{\"path\":\"\udc00\"}"}},
            {"id":"b","custom":{"name":"sql","input":"select 1"}}]},
        {"role":"tool","tool_call_id":"a","content":"none"}]}"#,
        "ca9da20c2de56c8d c527bc89acfb241a a85a5e0f44b87db2 7ff3a1cedd07781b 706ddf05eb1a66de
         dbc8d6d180072f2e",
    );
}

#[test]
fn responses() {
    check(
        r#"{"model":"gpt-6-sol","input":[
        {"type":"additional_tools","role":"developer","tools":[{"type":"custom","name":"run","description":"Not for application/pdf."}]},
        {"role":"user","content":[{"type":"input_file","file_id":"file-1"}]},
        {"type":"shell_call","call_id":"a","action":{"commands":["ls"]}},
        {"type":"shell_call_output","call_id":"a","output":[{"stdout":"x","stderr":"","outcome":{"type":"timeout"}}]},
        {"type":"local_shell_call","call_id":"b","action":{"command":["ls"]}},
        {"type":"local_shell_call_output","id":"b","output":"x"},
        {"type":"apply_patch_call","call_id":"c","operation":{"type":"delete_file","path":"x"}},
        {"type":"apply_patch_call_output","call_id":"c","status":"completed"},
        {"type":"computer_call","call_id":"d","action":{"type":"screenshot"}},
        {"type":"computer_call_output","call_id":"d","output":{"type":"computer_screenshot","image_url":"PNG"}},
        {"type":"computer_call_output","call_id":"orphan","output":{"image_url":"data:image/png;base64,AAAA"}},
        {"type":"shell_call_output","call_id":"orphan","output":[]},
        {"type":"custom_tool_call","call_id":"e","name":"run","input":"ls","caller":{"type":"program"}},
        {"type":"custom_tool_call_output","call_id":"e","output":"x"},
        {"type":"compaction","encrypted_content":"AAAA"},
        {"id":"msg_1"}]}"#,
        "995abffa6c770a7d 8be7f6f854c6a8ec 8fa3ec330db7f0a4 790fa8b80389dbe7 b41017489eb7d201
         b0c4289bf24a8760 151a98ed5161e044 260849071c80403e b09d40932b81711e 988891b2f027756a
         db1ee03a4485a0ca 0dec63ec1f22eb19 ca3afd8035ef49a4 9e2218923eff4bab 8967e119e32ac0e3
         c71ca9394a4fbf50",
    );
}

#[test]
fn gemini() {
    check(
        r#"{"tools":[{"functionDeclarations":[{"name":"ls"}]}],"contents":[
        {"parts":[{"inlineData":{"mimeType":"application/pdf","data":"JVBERi0xLjQK"}},{"fileData":{"fileUri":"gs://a/b.mp4"}}]},
        {"role":"model","parts":[{"functionCall":{"name":"ls"}},{"functionCall":{"name":"ls","args":{"a":1}}}]},
        {"parts":[
            {"functionResponse":{"name":"ls","response":{"output":"\ud800"}}},
            {"functionResponse":{"name":"ls","response":{"rows":["\ud800"]}}}]}]}"#,
        "7304cc7e10eb98c7 2be9698bd7bf137d 810c4906a69f5302 579a6c8f009694a7 2dd25ea290066e04
         5308596e45272796 edc0a97822497f01",
    );
}
