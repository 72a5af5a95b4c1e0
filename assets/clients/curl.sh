curl -N ORIGIN/v1/chat/completions \
  -H 'Content-Type: application/json' \
  -d '{"model": "tokenpace", "stream": true, "max_tokens": 20,
       "messages": [{"role": "user", "content": "Hello"}]}'
