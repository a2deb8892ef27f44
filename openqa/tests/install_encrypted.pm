# The node is installed with its state encrypted. The disk shows nothing of it, and a node.toml on its FAT partition is not taken.
use Mojo::Base 'FastIOV::Update', -signatures;
use FastIOV::Machine 'node_toml';

sub is_on_disk ($text) { return system('grep', '--quiet', '--fixed-strings', $text, 'target0.raw') == 0 ? 'yes' : 'no' }

sub run ($self, @) {
    $self->expect_refusal(q{}, 'fastiovctl encryption recovery-key', 'is not encrypted');
    my $secret = "secret-$$-" . time;
    $self->apply_config(node_toml() . "[install]\nencrypt = true # $secret");
    $self->expect_text('the installer', $self->output_of('fastiovctl install target0'), 'The next boot is from');
    # For refuse_foreign_state: only the initrd is to keep the stick from the disk's key.
    $self->output_of('systemctl mask --no-reload systemd-pcrmachine systemd-pcrfs-root');

    $self->type_line('systemctl reboot');
    $self->await('disk target0;');
    $self->expect_running;
    $self->expect_sealed;
    $self->expect_text('node.toml', $self->output_of('cat /etc/fastiov/node.toml'), $secret);
    $self->expect_equal('a state of 10 GiB or more', $self->output_of('echo $(($(findmnt -nbro SIZE /) >= 10 << 30))'), 1);
    # The modules that follow see that the node keeps its own file.
    $self->output_of("echo 'version = 1 # planted-$secret' >/boot/node.toml; sync");
    $self->expect_equal('the FAT partition can be read', is_on_disk("planted-$secret"), 'yes');
    $self->expect_equal('the state can be read', is_on_disk("true # $secret"), 'no');
    return;
}

1;
