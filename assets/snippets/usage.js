
// const display = createDisplay((text) => element.append(text));
// for await (const chunk of stream) display.push(chunk);
// display.end();
