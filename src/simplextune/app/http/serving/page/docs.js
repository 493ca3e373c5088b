for (const form of document.forms) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const output = form.querySelector("output");
    const key = document.getElementById("key")?.value;
    output.textContent = "Waiting…";
    try {
      // A relative address also works behind a proxy that adds a prefix.
      const response = await fetch(`.${form.dataset.path}`, {
        method: form.dataset.method,
        headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
        body: form.querySelector("textarea")?.value,
      });
      const body = JSON.stringify(await response.json(), null, 2);
      output.textContent = `${response.status} ${response.statusText}\n${body}`;
    } catch (error) {
      output.textContent = `The server did not answer: ${error.message}`;
    }
  });
}
