const response = await fetch("ORIGIN/v1/chat/completions", {
  method: "POST",
  headers: { "Content-Type": "application/json" },
  body: JSON.stringify({ stream: true, max_tokens: 20, messages: [{ role: "user", content: "Hello" }] }),
});
const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
for (let read; !(read = await reader.read()).done; ) console.log(read.value);
