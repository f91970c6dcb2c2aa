// @ts-check
// Picks the theme. It is not a module, so that it runs before the first paint.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const apply = () => {
    root.dataset.theme = localStorage.getItem("theme") ?? (system.matches ? "dark" : "light");
    dispatchEvent(new Event("themechange"));
  };
  addEventListener("themeswitch", () => {
    const next = root.dataset.theme === "dark" ? "light" : "dark";
    // Switching back to the system's theme follows the system again.
    if ((next === "dark") === system.matches) localStorage.removeItem("theme");
    else localStorage.setItem("theme", next);
    apply();
  });
  system.addEventListener("change", apply);
  addEventListener("storage", apply);
  apply();
}
