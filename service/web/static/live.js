// Keeps a page up to date: while <main> has data-live (seconds), fetch the page again and swap in what changed.
async function refresh() {
  const shown = document.querySelector("main");
  try {
    const response = document.hidden ? null : await fetch(location.href, { headers: { Accept: "text/html" } });
    if (response && response.status < 500) {
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
      // The final page is loaded whole, since Chromium does not play an SVG animation that is swapped in.
      if (!fresh.dataset.live) return location.reload();
      if (!fresh.isEqualNode(shown)) shown.replaceWith(fresh);
    }
  } catch {
    // The server is restarting: keep what is shown, and ask again.
  }
  schedule();
}

function schedule() {
  const pause = document.querySelector("main").dataset.live;
  if (pause) setTimeout(refresh, 1000 * pause);
}

schedule();
