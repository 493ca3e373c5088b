"""MkDocs hooks that let the pages be written for the repository, and also work as a site.

The README becomes the home page, and each file outside docs/ that a page links to is copied in.
"""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
PAGES = {
    "README.md": "index.md",
    "CONTRIBUTING.md": "contributing.md",
    "CHANGELOG.md": "changelog.md",
}
LINK = re.compile(r"(?<=\]\()(?!\w+:|#)[^)#\s]+")


def _site_path(target):
    """Where a file of the repository is in the site."""
    name = target.relative_to(ROOT).as_posix()
    if name in PAGES or name.startswith("docs/"):
        return PAGES.get(name, name.removeprefix("docs/"))
    # A browser shows a .txt file, and would download source code.
    return f"repository/{name}" + ("" if target.suffix in (".png", ".svg") else ".txt")


def _source(page):
    outside = {site: ROOT / name for name, site in PAGES.items()}
    return outside.get(page.src_uri, ROOT / "docs" / page.src_uri)


def on_files(files, config):
    for name, site in PAGES.items():
        files.append(File.generated(config, site, abs_src_path=str(ROOT / name)))
    targets = {
        (_source(page).parent / link).resolve()
        for page in files.documentation_pages()
        for link in LINK.findall(page.content_string)
    }
    for target in filter(Path.is_file, targets):  # MkDocs reports the links to missing files.
        if (site := _site_path(target)).startswith("repository/"):
            files.append(File.generated(config, site, abs_src_path=str(target)))
    return files


def on_page_markdown(markdown, page, config, files):
    folder = _source(page.file).parent
    return LINK.sub(lambda link: _site_path((folder / link[0]).resolve()), markdown)
