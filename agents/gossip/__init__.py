"""How channels cross links: the carriers of each scheme of mixing. They do no I/O."""
