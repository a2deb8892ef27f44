# The power fails at each stage of an update. The old version boots each time, and the same update then succeeds.
use Mojo::Base 'FastIOV::Update', -signatures;
use testapi;

# sysupdate has systemd-import write each file. In its place, this writes half of the one that ends so.
sub stall_writing ($ending) {
    return <<~"END";
        cp /usr/lib/systemd/systemd-import /var/tmp/import
        install /dev/stdin /var/tmp/stall <<'STALL'
        #!/bin/bash
        file=\${*: -2:1}
        [[ \$file = *$ending ]] || exec /var/tmp/import "\$\@"
        truncate --size \$((\$(stat --format %s \$file) / 2)) \$file
        /var/tmp/import "\$\@" && touch /run/stalled
        sleep infinity
        STALL
        mount --bind /var/tmp/stall /usr/lib/systemd/systemd-import
        END
}

sub cut ($self, $preparation, $moment) {
    my $source = $self->source;
    $self->output_of(<<~"END");
        $preparation
        setsid fastiovctl update apply $source </dev/null &>/run/update.log &
        until compgen -G '$moment'; do kill -0 \$!; sleep 0.1; done
        kill -STOP \$!
        sync /var/lib/fastiov/download/*
        END
    power('reset');
    $self->await_boot($self->this_version);
    $self->expect_slots('idle', $self->this_version . ' good');
    return;
}

sub run ($self, @) {
    $self->cut(q{}, '/var/lib/fastiov/download/*.efi');
    $self->cut(stall_writing($_), '/run/stalled') for qw(.usr-verity.raw .usr.raw .efi);
    $self->stage;
    $self->type_line('systemctl reboot');
    $self->await_boot($self->next_version);
    $self->expect_slots('idle', $self->next_version . ' good', $self->this_version . ' good');
    $self->expect_equal('files in the menu', $self->output_of('ls -A /boot/EFI/Linux | wc -l'), 2);
    $self->expect_state_kept;
    return;
}

1;
