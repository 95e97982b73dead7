all:
install:
	mkdir -p $(DESTDIR)$(PREFIX)/share
	echo kept > $(DESTDIR)$(PREFIX)/share/note
